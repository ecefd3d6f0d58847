# EC2 machines under Ray's launcher, with spot workers. Fill in each word in CAPITALS, then:
#
#   ray get-auth-token --generate
#   ray up cluster/aws.yaml
#   ray dashboard cluster/aws.yaml    # forwards the job server to this machine, over SSH
#
# The machines get no public address, so run this from inside the VPC or over a VPN. The security
# group must let its members reach each other, and let you in on port 22. The head's profile needs
# the bucket, EC2 and iam:PassRole; the workers' needs only the bucket. Both need to pull from ECR.
# The AMI needs Docker, the AWS CLI, NVIDIA's container toolkit, and driver 580 or newer.

cluster_name: twostream
max_workers: 24
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# These run on the machine itself, before Ray pulls the image. Remove them for a public image.
initialization_commands:
  - aws ecr get-login-password --region us-east-1
    | docker login --username AWS --password-stdin ACCOUNT.dkr.ecr.us-east-1.amazonaws.com

docker:
  image: ACCOUNT.dkr.ecr.us-east-1.amazonaws.com/twostream:cuda
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env MLFLOW_TRACKING_URI=http://MLFLOW_HOST:5050
    - --env AWS_DEFAULT_REGION=us-east-1
    - --env RAY_AUTH_TOKEN_PATH=/home/ray/ray-token

file_mounts:
  /home/ray/ray-token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs drivers, and no work
    node_config:
      <<: &machine
        ImageId: AMI_WITH_DOCKER_AND_NVIDIA_DRIVER
        SubnetIds: [PRIVATE_SUBNET]
        SecurityGroupIds: [SECURITY_GROUP]
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: HEAD_PROFILE}
  cpu:
    min_workers: 1
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: c7i.4xlarge
      IamInstanceProfile: {Name: WORKER_PROFILE}
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16, GPU: 1}
    docker:
      worker_run_options: [--gpus all]  # on a machine without any, this would fail
    node_config:
      <<: *machine
      InstanceType: g6.4xlarge
      IamInstanceProfile: {Name: WORKER_PROFILE}
      InstanceMarketOptions: {MarketType: spot}

setup_commands: []  # the image has everything

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
