# Runs judged with the least privilege that gives full isolation and `cgroup` enforcement.
# docs/container.md gives the reason for each setting. It needs Docker 28 or later, on a host with only cgroup v2.
name: judged
services:
  judged:
    build:
      context: ..
      dockerfile: container/Containerfile
    # The port is published only on the host's loopback. Set up TLS before you publish it more widely.
    command: ["--listen", "0.0.0.0:8700", "--allow-plain-http"]
    ports: ["127.0.0.1:8700:8700"]
    volumes: ["state:/var/lib/judged"]
    read_only: true
    tmpfs: ["/run"]
    cgroup: private
    cap_drop: ["ALL"]
    cap_add: ["SETUID", "SETGID", "SETFCAP"]
    security_opt:
      - no-new-privileges=true
      - writable-cgroups=true
      - systempaths=unconfined
      - seccomp=seccomp.json
      - apparmor=unconfined
    restart: unless-stopped
    # The daemon finishes the runs that have started before it stops.
    stop_grace_period: 90s
volumes:
  state:
