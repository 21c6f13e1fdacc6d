"""How bad a disease is: plain functions on arrays."""
