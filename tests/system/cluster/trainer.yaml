apiVersion: v1
kind: Pod
metadata: {name: trainer, namespace: default}
spec:
  automountServiceAccountToken: false
  containers:
    # The node finds the process by this number.
    - {name: train, image: "localhost/sleep:1", command: [/sleep, "12345"]}
