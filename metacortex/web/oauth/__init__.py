"""The OAuth 2.1 authorization server. Its modules are imported when a route first needs them."""
