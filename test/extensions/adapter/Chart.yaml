apiVersion: v2
name: adapter
version: 1.0.0
