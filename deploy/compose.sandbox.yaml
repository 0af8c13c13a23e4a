# Add this only for the Shell tool: docker compose -f compose.yaml -f compose.sandbox.yaml up -d
# It loosens the workers' containers so that bubblewrap can make a sandbox in them. They stay without root.
services:
  worker:
    # For a worker and all of its commands together. The sandbox's own limits are for each command.
    mem_limit: ${WORKER_MEMORY:-8g}
    pids_limit: 8192
    security_opt:
      - seccomp=unconfined  # To make a user namespace.
      - apparmor=unconfined  # To mount in it.
      - systempaths=unconfined  # To mount a fresh /proc.
