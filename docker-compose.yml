# `docker compose up --wait` serves envhost on 127.0.0.1:8000. docs/guides/operating/compose.md has the rest.
name: envhost

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-checked: &checked
  interval: 3s
  timeout: 10s
  retries: 5
  start_period: 3m

x-environment: &environment
  <<: *confined
  mem_limit: 1g
  memswap_limit: 1g
  pids_limit: 256
  tmpfs: ["/tmp:size=512m,mode=1777"]  # A data set's rows are copied there.
  dns: [127.0.0.1]  # Otherwise, older engines look up outside names on the container's behalf.
  stop_grace_period: 15s
  healthcheck:
    <<: *checked
    test: [CMD, bash, -c, "read -r -n 1 </dev/tcp/127.0.0.1/7000"]

# What is on a closed network reaches only the others on it: not the outside, and not this machine.
x-closed: &closed
  internal: true
  driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}

# The gateway and the worker are on several networks, and show none of them an address that they have on another.
x-between-networks: &between-networks
  sysctls: {net.ipv4.conf.all.arp_ignore: 1, net.ipv4.ip_forward: 0}

x-settings: &settings
  ENVHOST_REDIS_URL: redis://redis:6379
  ENVHOST_DATABASE_URL: postgresql://envhost@postgres/envhost
  PGPASSWORD: ${ENVHOST_POSTGRES_PASSWORD:-envhost}
  ENVHOST_REPLICAS: ${ENVHOST_REPLICAS:-configdebug=configdebug:7000,aegis=aegis:7000,cloudarena=cloudarena:7000}
  ENVHOST_URL: http://envhost:8000
  ENVHOST_BLOBS_URL: &blobs ${ENVHOST_BLOBS_URL:-/blobs}

services:
  gateway:
    <<: [*confined, *between-networks]
    image: envhost/gateway
    pull_policy: never
    build: {context: ., dockerfile: infra/images/gateway.Dockerfile}
    env_file: &own-settings [{path: .env, required: false}]
    environment:
      <<: *settings
      # Every caller is admin in `local` mode, so the gateway listens on `front` alone, where no environment is.
      ENVHOST_HOST: envhost
      ENVHOST_PORT: 8000
      ENVHOST_ALLOWED_HOSTS: envhost,${ENVHOST_ALLOWED_HOSTS:-}
      ENVHOST_SANDBOXES: ${ENVHOST_SANDBOXES:-sandbox:7100}
    ports: ["127.0.0.1:${ENVHOST_PORT:-8000}:8000"]
    networks:
      front: {aliases: [envhost]}
      stores:
      sandbox:
      configdebug:
      aegis:
      cloudarena:
    tmpfs: ["/tmp:size=64m,mode=1777"]
    stop_grace_period: 15s
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
      configdebug: {condition: service_started}
      aegis: {condition: service_started}
      cloudarena: {condition: service_started}
    healthcheck:
      <<: *checked
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/envhost/8000 && printf 'GET /health HTTP/1.0\r\nHost:envhost\r\n\r\n' >&3 &&
          read -r _ status _ <&3 && [[ $$status == 200 ]]

  worker:
    <<: [*confined, *between-networks]
    image: envhost/worker
    pull_policy: never
    build: {context: ., dockerfile: infra/images/worker.Dockerfile}
    env_file: *own-settings
    environment:
      <<: *settings
      ENVHOST_HEARTBEAT_FILE: /tmp/heartbeat
    networks: [front, stores, configdebug, aegis, cloudarena]
    tmpfs: ["/tmp:size=64m,mode=1777"]
    volumes: ["worker:/data", "blobs:/blobs"]
    depends_on:
      gateway: {condition: service_started}
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]

  configdebug:
    <<: *environment
    image: envhost/configdebug
    pull_policy: never
    build: {context: ., dockerfile: infra/images/configdebug.Dockerfile}
    networks: [configdebug]
    # A `tools` grade of a Kubernetes manifest starts an API server and etcd.
    mem_limit: 3g
    memswap_limit: 3g
    pids_limit: 1024
    tmpfs: ["/tmp:size=1g,mode=1777"]

  aegis:
    <<: *environment
    image: envhost/aegis
    pull_policy: never
    build: {context: ., dockerfile: infra/images/environment.Dockerfile, args: {FOLDER: envs/aegis}}
    networks: [aegis]

  cloudarena:
    <<: *environment
    image: envhost/cloudarena
    pull_policy: never
    build: {context: ., dockerfile: infra/images/environment.Dockerfile, args: {FOLDER: envs/cloudarena}}
    networks: [cloudarena]

  redis:
    <<: *confined
    image: redis:8
    user: redis
    command: >-
      redis-server --appendonly yes --appendfsync always --auto-aof-rewrite-min-size 1gb --save ""
      --maxmemory ${ENVHOST_REDIS_MAXMEMORY:-0} --maxmemory-policy noeviction
    networks: [stores]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    command: postgres -c max_connections=300
    environment:
      POSTGRES_USER: envhost
      POSTGRES_PASSWORD: ${ENVHOST_POSTGRES_PASSWORD:-envhost}
    networks: [stores]
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, envhost]

  # docker compose run --rm cli keys create ops --admin
  cli:
    <<: *confined
    profiles: [cli]
    restart: "no"
    image: envhost/cli
    pull_policy: never
    build: {context: ., dockerfile: infra/images/cli.Dockerfile}
    env_file: *own-settings
    environment: *settings
    networks: [front, stores]
    tmpfs: ["/tmp:size=64m,mode=1777"]
    volumes: ["blobs:/blobs"]
    depends_on:
      worker: {condition: service_started}

  # It runs the commands of shell environments: docker compose --profile sandbox up --wait
  sandbox:
    <<: *confined
    profiles: [sandbox]
    image: envhost/sandbox
    pull_policy: never
    build: {context: ., dockerfile: infra/images/sandbox.Dockerfile}
    security_opt:
      - no-new-privileges:true
      - seccomp=infra/sandbox/seccomp.json
      - systempaths=unconfined  # The kernel gives a sandbox its own /proc only if no part of this one is hidden.
      - apparmor=${ENVHOST_SANDBOX_APPARMOR:-unconfined}  # Docker's profile forbids every mount.
    # It does not get all of .env, which may have the stores' passwords and the models' keys.
    environment:
      ENVHOST_BLOBS_URL: *blobs
      ENVHOST_SANDBOX_CACHE_MB:
      ENVHOST_SANDBOX_COMMANDS:
      ENVHOST_SANDBOX_MAX_QUEUED:
      ENVHOST_SANDBOX_REACHABLE:
      AWS_ENDPOINT_URL:
      AWS_DEFAULT_REGION:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    networks: [sandbox, "sandbox.${ENVHOST_SANDBOX_NETWORK:-closed}"]
    volumes: ["blobs:/blobs", "unpacked:/data"]
    tmpfs: ["/tmp:size=64m,mode=1777"]
    mem_limit: &sandbox-memory ${ENVHOST_SANDBOX_MEMORY:-8g}
    memswap_limit: *sandbox-memory
    pids_limit: 8192
    stop_grace_period: 15s
    healthcheck:
      <<: *checked
      start_period: 30s  # On a machine that cannot run sandboxes, `up --wait` should soon say so.
      test: [CMD, curl, --silent, --fail-with-body, --noproxy, "*", "127.0.0.1:7100/health"]

  # It runs the images that `envs add --image` registers: docker compose --profile launcher up --detach
  launcher:
    <<: *confined
    profiles: [launcher]
    image: envhost/cli
    pull_policy: never
    build: {context: ., dockerfile: infra/images/cli.Dockerfile}
    entrypoint: [python, -m, envhost_launcher]
    user: "0:0"  # The socket's group differs between machines, and whoever holds the socket is root anyway.
    environment:
      ENVHOST_REDIS_URL: redis://redis:6379
      ENVHOST_LAUNCHER_HOST: launcher
      ENVHOST_LAUNCHER_LINGER_S: ${ENVHOST_LAUNCHER_LINGER_S:-}
    networks: [stores]
    volumes: ["${ENVHOST_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock"]
    stop_grace_period: 15s
    depends_on:
      redis: {condition: service_healthy}

networks:
  front:
  stores: *closed
  sandbox: *closed
  sandbox.closed: *closed
  sandbox.open:
  configdebug: *closed
  aegis: *closed
  cloudarena: *closed

volumes:
  redis:
  postgres:
  worker:
  blobs:
  unpacked:
