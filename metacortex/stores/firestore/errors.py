"""Google's errors as domain errors. Its own text can quote a document, so it is never passed on."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core import exceptions as api
from google.auth import exceptions as auth

from metacortex.domain.errors import (
    Conflict,
    InvalidInput,
    MetaCortexError,
    Misconfigured,
    TooLarge,
    Unavailable,
)

_SIGN_IN = (
    "Firestore needs Google credentials, and found none that work. Run `gcloud auth "
    "application-default login`, or set METACORTEX_STORE=sqlite to keep memories on this machine."
)
_SIZE_WORDS = ("exceeds", "too big", "too large", "longer than", "maximum", "too many")


@contextmanager
def translated(project: str | None, *, writing: bool = False) -> Iterator[None]:
    try:
        yield
    except (api.GoogleAPIError, auth.GoogleAuthError) as error:
        cause = error.cause if isinstance(error, api.RetryError) else error
        raise _domain_error(cause, project, writing) from error


def _domain_error(error: Exception, project: str | None, writing: bool) -> MetaCortexError:
    text = str(error).lower()
    deploy = f"`metacortex deploy --project {project}`"
    match error:
        case auth.DefaultCredentialsError() | auth.RefreshError() | api.Unauthenticated():
            return Misconfigured(_SIGN_IN)
        case api.ServiceUnavailable() if "invalid_grant" in text or "reauthentication" in text:
            return Misconfigured(_SIGN_IN)
        case api.NotFound() if "the database" in text and "does not exist" in text:
            return Misconfigured(
                f"The project {project} has no Firestore database. Check GOOGLE_CLOUD_PROJECT, or "
                f"create one with {deploy}."
            )
        case api.PermissionDenied():
            return Misconfigured(
                f"Firestore denied permission in the project {project}. Its API must be enabled, "
                f"and this account needs roles/datastore.user; {deploy} sets up both."
            )
        case api.FailedPrecondition() if "datastore mode" in text:
            return Misconfigured(
                f"The database of {project} is in Datastore mode. Use a project whose Firestore "
                "is in Native mode."
            )
        case api.AlreadyExists() | api.NotFound() | api.FailedPrecondition() | api.Aborted() if (
            writing
        ):
            return Conflict("Something else changed the same record first. Try again.")
        case api.FailedPrecondition() if "building" in text or "not ready" in text:
            return Unavailable(
                "A Firestore index is still building, which takes some minutes. "
                "`metacortex doctor` shows which."
            )
        case api.FailedPrecondition() if "index" in text:
            return Misconfigured(
                f"A Firestore index is missing. `metacortex doctor` shows which, and {deploy} "
                "creates it."
            )
        case api.InvalidArgument() if "dimension" in text:
            return Misconfigured(
                "Firestore takes vectors of up to 2,048 dimensions. Choose a narrower model."
            )
        case api.InvalidArgument() if any(word in text for word in _SIZE_WORDS):
            return TooLarge(
                "This is more than Firestore takes: 1 MiB a document and 10 MiB a change. "
                "Split it into smaller parts."
            )
        case api.InvalidArgument() if "transaction" not in text:
            return InvalidInput("Firestore refused a value in this request as invalid.")
        case api.ResourceExhausted() if "exceeds maximum size" in text or "larger than max" in text:
            return TooLarge(
                "This change, with its vectors, is more than Firestore takes at once: 10 MiB, or "
                "4 MiB on its emulator. Split it into smaller parts."
            )
        case api.ResourceExhausted():
            return Unavailable(
                f"The Firestore quota of {project} is used up. Try later, or enable billing."
            )
    doubt = ", and the change may or may not be stored" if writing else ""
    return Unavailable(f"Firestore did not answer ({type(error).__name__}){doubt}. Try again.")
