"""The HTTP function for Google Cloud."""

import functions_framework
from flask import Request, Response

from metacortex.process import loading, tune

tune()
with loading():
    from metacortex.web.function import function_app

    app = function_app()


@functions_framework.http
def metacortex(request: Request) -> Response:
    return Response.from_app(app, request.environ)  # type: ignore[return-value]
