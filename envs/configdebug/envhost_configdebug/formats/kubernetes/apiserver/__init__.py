"""Runs a real kube-apiserver and sends it dry runs, for the `tools` grader and the tests."""
