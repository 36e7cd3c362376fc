from .tables import open_table as open_table
