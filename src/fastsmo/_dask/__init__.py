"""Dask arrays as input. Imported only when one turns up; Dask does all the scheduling."""
