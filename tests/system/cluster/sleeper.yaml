# It is given a GPU, and never opens it.
apiVersion: v1
kind: Pod
metadata: {name: sleeper, namespace: default}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  containers:
    - name: sleep
      image: "localhost/sleep:1"
      resources: {limits: {nvidia.com/gpu: 1}}
