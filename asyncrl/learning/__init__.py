"""Acting and learning within one process. Nothing here opens a socket."""
