"""Runs workloads in the iOS simulator."""
