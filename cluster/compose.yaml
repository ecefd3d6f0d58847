# S3 and MLflow for a cluster of your own machines:
#
#   export AWS_ACCESS_KEY_ID=$(openssl rand -hex 10) AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 20)
#   export POSTGRES_PASSWORD=$(openssl rand -hex 20)
#   docker compose -f cluster/compose.yaml up --detach
#
# Keep those three. Only this host can connect, unless LISTEN_ON is set to one of its addresses.
# MLflow has no login, so choose an address on a private network.

name: twostream

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it to a new random value}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it to a new random value}

x-client: &client
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

x-twostream: &twostream
  build: {context: .., dockerfile: cluster/Dockerfile}

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -s3 -dir=/data -ip=127.0.0.1 -s3.ip.bind=0.0.0.0 -volume.max=0
      -master.volumeSizeLimitMB=1000 -master.telemetry=false -s3.port.iceberg=0
    environment: *keys
    ports: ["${LISTEN_ON:-127.0.0.1}:8333:8333"]
    volumes: [s3:/data]
    restart: unless-stopped

  bucket:
    <<: *twostream
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket="twostream")
    environment: *client
    depends_on: [s3]
    restart: on-failure  # until S3 answers

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new random value}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username mlflow
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped

  mlflow:
    <<: *twostream
    command: mlflow server --host 0.0.0.0 --port 5050 --artifacts-destination s3://twostream/mlflow
    environment:
      <<: *client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:5050,${LISTEN_ON:-127.0.0.1}:5050
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://${LISTEN_ON:-127.0.0.1}:5050
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_MODEL_CATALOG_URI: ""
    ports: ["${LISTEN_ON:-127.0.0.1}:5050:5050"]
    depends_on:
      postgres: {condition: service_healthy}
    restart: unless-stopped

volumes:
  s3:
  postgres:
