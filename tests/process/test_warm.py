"""Children that serve several calls."""

import os
import time

import psutil
import pytest

from ireeharness.errors import CannotTest
from ireeharness.host import stopping, warm
from ireeharness.host.warm import call_in_warm_child


def pid(group=None):
    return call_in_warm_child("os:getpid", group)


def test_only_calls_of_one_group_and_environment_share_a_child(monkeypatch):
    first = pid()
    assert os.getpid() != first == pid() != pid("another")
    monkeypatch.setenv("SOMETHING", "new")
    assert call_in_warm_child("os:getenv", key="SOMETHING") == "new"


def test_one_that_has_died_is_replaced_and_a_call_that_kills_it_is_an_error():
    psutil.Process(first := pid()).kill()
    assert pid() != first
    with pytest.raises(CannotTest, match="ended with exit status 3"):
        call_in_warm_child("os:_exit", status=3)


def test_the_deadline_ends_it():
    first, began = pid(), time.monotonic()
    with pytest.raises(stopping.OutOfTime), stopping.within(0.2):
        call_in_warm_child("subprocess:call", args=["sleep", "100"])
    assert time.monotonic() - began < 50
    assert not psutil.pid_exists(first)


def test_one_that_holds_much_memory_is_not_kept(monkeypatch):
    monkeypatch.setattr(warm, "_SHARE_OF_MEMORY", 0)
    assert not psutil.pid_exists(pid())
