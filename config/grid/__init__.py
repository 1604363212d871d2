"""The grid file: its shape, its defaults and its templates."""
