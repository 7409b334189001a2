"""An ACL change cannot stop a Lua script between two writes."""

import re
from importlib.resources import files

import pytest

from kmeansd.settings import Settings
from kmeansd.store.connection import Connection
from kmeansd.store.jobs import JobStore
from kmeansd.store.server.error_translation import CommandDeclinedError
from kmeansd.store.server.permissions import SCRIPT_CALLS
from tests.steps import submit_test_job


def test_guard_covers_every_command_of_the_scripts():
    directories = (files("kmeansd.store") / "lua").iterdir()
    source = "".join(file.read_text() for directory in directories for file in directory.iterdir())

    commands = set(re.findall(r"\bcall\(\s*'([A-Z]+)'", source))

    assert commands == {call.split()[0] for call in SCRIPT_CALLS}


@pytest.mark.parametrize("command", ["zadd", "hincrby", "hstrlen"])
def test_revoked_command_leaves_the_store_unchanged(connect, redis_url, command):
    admin = connect()
    job_id = submit_test_job(admin)
    admin.redis.execute_command(f"ACL SETUSER service reset on >secret ~* &* +@all -{command}")
    restricted = Connection(Settings(redis_url=f"{redis_url}?username=service&password=secret"))
    before = {key: admin.redis.dump(key) for key in admin.redis.scan_iter()}

    with pytest.raises(CommandDeclinedError, match="NOPERM"):
        JobStore(restricted, "t").cancel(job_id)

    assert {key: admin.redis.dump(key) for key in admin.redis.scan_iter()} == before
