"""Persistent state in Redis. The scripts in lua/ make each change atomic."""
