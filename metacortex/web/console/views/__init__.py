"""A module for each part of the console. `web/routes/console.py` lists their addresses."""
