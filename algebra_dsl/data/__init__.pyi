from .columns import Columns as Columns
from .columns import read_table as read_table
