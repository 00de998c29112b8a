"""This package against its peers. `docs/performance.md` gives the method and the latest figures."""
