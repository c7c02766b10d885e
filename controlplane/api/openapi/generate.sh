#!/bin/sh
# Rewrites data/ from the API's endpoints and the comments on their Go types.
set -eu
cd "$(dirname "$0")"
trap 'rm -rf definitions' EXIT
packages=$(go list -deps ../scheme | grep -E '^k8s.io/(api/|(apiextensions-apiserver|kube-aggregator)/pkg/apis/[a-z]*/v1$|metrics/.*/v1beta1$|apimachinery/pkg/(apis/meta/v1|api/resource|runtime|util/intstr)$)')
# shellcheck disable=SC2086 # one argument for each package
go tool openapi-gen --output-dir definitions --output-pkg coracle/controlplane/api/openapi/definitions \
	--report-filename /dev/null $packages
go run generate.go
