"""Linear models: `driver.solve` steers coordinate descent and Newton's method."""
