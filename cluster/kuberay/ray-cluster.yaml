# For KubeRay 1.6 or newer. Push the image first, and put its name in place of twostream:*.
#
#   kubectl create secret generic twostream --from-env-file=FILE
#   kubectl apply -f cluster/kuberay/ray-cluster.yaml
#
# FILE sets MLFLOW_TRACKING_URI and, unless the pods have a role, the AWS_* variables. KubeRay
# makes Ray's token, and the head's service is reachable only inside Kubernetes.

apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: twostream-ray
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0"}  # it runs drivers, and no work
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: ray
            image: twostream:cpu
            envFrom: &settings
              - secretRef: {name: twostream}
            resources:
              limits: {cpu: "4", memory: 16Gi}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray
              image: twostream:cpu
              envFrom: *settings
              resources:  # the disk holds the cache of shards, 50 GB by default
                limits: {cpu: "16", memory: 32Gi, ephemeral-storage: 80Gi}

    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: twostream:cuda
              envFrom: *settings
              resources:
                limits: {cpu: "12", memory: 48Gi, ephemeral-storage: 80Gi, nvidia.com/gpu: "1"}
