"""The network: servers, their sockets, and the calls between tasks."""
