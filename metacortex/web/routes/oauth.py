"""OAuth discovery and endpoints."""

from flask import Blueprint

blueprint = Blueprint(
    "oauth",
    "metacortex.web.oauth",
    template_folder="templates",
    static_folder="static",
    static_url_path="/oauth/static",
)
