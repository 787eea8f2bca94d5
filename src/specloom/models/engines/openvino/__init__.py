"""The OpenVINO engine. Its library is imported only in child processes, through `library`."""
