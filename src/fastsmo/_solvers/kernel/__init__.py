"""Kernel models: `driver.solve` steers SMO, its float64 check, and the rescue from a stall."""
