# With no fence, its pod moves only when its node says that it has stopped.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: movable}
spec:
  selector: {matchLabels: {app: movable}}
  template:
    metadata: {labels: {app: movable}}
    spec:
      containers: [{name: main, image: "nginx:1.27"}]
