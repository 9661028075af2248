"""Failures that the emulator never has, from a loopback gRPC server that only refuses."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode

from metacortex.domain.access import DEFAULT_SPACE
from metacortex.domain.errors import Conflict, Misconfigured, Unavailable
from metacortex.stores.base import Put
from metacortex.stores.firestore import FirestoreDatabase, connection
from metacortex.stores.shapes import Query
from metacortex.stores.tables.memories import GUARDS
from tests.support.world import World

MISSING = (StatusCode.FAILED_PRECONDITION, "The query requires an index. You can create it here")
NO_VECTOR_INDEX = (StatusCode.FAILED_PRECONDITION, "Missing vector index configuration.")
BUILDING = (
    StatusCode.FAILED_PRECONDITION,
    "The query requires an index. That index is currently building and cannot be used yet.",
)
NO_DATABASE = (StatusCode.NOT_FOUND, "The database (default) does not exist for project p")
DENIED = (StatusCode.PERMISSION_DENIED, "Missing or insufficient permissions.")
DROPPED = (StatusCode.UNAVAILABLE, "Connection reset by peer")
EXISTS = (StatusCode.ALREADY_EXISTS, "Document already exists")


class Refuser(grpc.GenericRpcHandler):
    """Gives its refusals in turn, and then the last one for ever."""

    def __init__(self, refusals):
        self.refusals = list(refusals)
        self.deadlines = []

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(self.refuse)

    def refuse(self, request, context):
        self.deadlines.append(context.time_remaining())
        context.abort(*(self.refusals.pop(0) if self.refusals[1:] else self.refusals[0]))


@pytest.fixture
def refusing(request, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_WINDOW", 5.0)

    def start(*refusals):
        refuser = Refuser(refusals)
        server = grpc.server(ThreadPoolExecutor(4), [refuser])
        host = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        database = FirestoreDatabase("p", emulator_host=host)
        request.addfinalizer(lambda: (database.close(), server.stop(None)))
        return database, refuser

    return start


@pytest.mark.parametrize(
    ("refusal", "kind", "remedy"),
    [
        (MISSING, Misconfigured, "index is missing.*metacortex doctor.*deploy --project p"),
        (NO_VECTOR_INDEX, Misconfigured, "index is missing"),
        (BUILDING, Unavailable, "still building.*metacortex doctor"),
        (NO_DATABASE, Misconfigured, "no Firestore database.*deploy --project p"),
        (DENIED, Misconfigured, "roles/datastore.user"),
        ((StatusCode.UNAUTHENTICATED, "no"), Misconfigured, "application-default login"),
        ((StatusCode.RESOURCE_EXHAUSTED, "Quota exceeded."), Unavailable, "quota"),
        ((StatusCode.DEADLINE_EXCEEDED, "late"), Unavailable, "did not answer"),
    ],
)
def test_a_refusal_says_what_to_do(refusing, refusal, kind, remedy):
    database, refuser = refusing(refusal)
    with pytest.raises(kind, match=remedy):
        database.store(DEFAULT_SPACE).find(Query(GUARDS))
    assert refuser.deadlines == [pytest.approx(connection.CALL_TIMEOUT, abs=10)]


@pytest.mark.parametrize(
    ("refusals", "kind"),
    [
        ([EXISTS], Conflict),
        ([(StatusCode.ABORTED, "Too much contention"), EXISTS], Conflict),
        ([NO_DATABASE], Misconfigured),
        ([DROPPED, EXISTS], Unavailable),
    ],
)
def test_a_commit_is_a_conflict_only_if_it_surely_wrote_nothing(refusing, refusals, kind):
    database, refuser = refusing(*refusals)
    with pytest.raises(kind):
        database.store(DEFAULT_SPACE).commit([Put(GUARDS, "g", {})])
    assert len(refuser.deadlines) == len(refusals)


def test_retries_end(refusing, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_WINDOW", 0.2)
    with pytest.raises(Unavailable, match="did not answer"):
        refusing(DROPPED)[0].store(DEFAULT_SPACE).get(GUARDS, ["g"])


def test_checking_indexes_names_each_one_that_is_missing_or_building(refusing):
    missing = refusing(MISSING)[0].check_indexes(768)
    vectors = "memory_vectors on metadata.branch_state, embedding (768 dimensions) is missing"
    assert any(vectors in fault for fault in missing)
    assert all("building" in fault for fault in refusing(BUILDING)[0].check_indexes(768))
    with pytest.raises(Misconfigured, match="denied"):
        refusing(DENIED)[0].check_indexes(768)


@pytest.mark.parametrize(("refusal", "cause"), [(MISSING, "missing"), (BUILDING, "still building")])
def test_a_client_is_told_of_an_index_that_is_not_ready(
    refusing, local_embedder, home, refusal, cause
):
    world = World(refusing(refusal)[0], local_embedder, home)

    reply = world.rpc("tools/call", {"name": "search_context", "arguments": {"query": "weir"}})

    assert reply.status_code == 200
    assert f"index is {cause}" in reply.json["result"]["content"][0]["text"]
    found = [each for each in world.call("diagnose")["findings"] if each["check"] == "indexes"]
    assert any("memory_vectors on" in each["detail"] and cause in each["detail"] for each in found)


def test_missing_credentials_say_how_to_sign_in(monkeypatch, tmp_path):
    # Google's library stops at a named file that is absent, and looks nowhere else.
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    store = FirestoreDatabase("p").store(DEFAULT_SPACE)
    with pytest.raises(Misconfigured, match="application-default login"):
        store.get(GUARDS, ["g"])
