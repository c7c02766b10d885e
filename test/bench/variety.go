package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
)

func mount(spec *corev1.PodSpec, name string, source corev1.VolumeSource) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
}

// variety times pods that need more than one plain container.
func variety(c *cluster) (figures []figure) {
	core := c.CoreV1()
	for i, kind := range []struct {
		name  string
		equip func(app string, spec *corev1.PodSpec)
	}{
		{"a probe", func(app string, spec *corev1.PodSpec) { *spec = probed(app).Spec }},
		{"three volumes", func(app string, spec *corev1.PodSpec) {
			must.Get(core.ConfigMaps(namespace).Create(background, &corev1.ConfigMap{ObjectMeta: named(app), Data: labels(app)}, metav1.CreateOptions{}))
			must.Get(core.Secrets(namespace).Create(background, &corev1.Secret{ObjectMeta: named(app), StringData: labels(app)}, metav1.CreateOptions{}))
			mount(spec, "settings", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}}})
			mount(spec, "secret", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: app}})
			mount(spec, "scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		}},
		{"a new claim", func(app string, spec *corev1.PodSpec) {
			must.Get(core.PersistentVolumeClaims(namespace).Create(background, &corev1.PersistentVolumeClaim{ObjectMeta: named(app), Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: new("standard"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}}, metav1.CreateOptions{}))
			mount(spec, "data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: app}})
		}},
		{"two init containers", func(_ string, spec *corev1.PodSpec) {
			for _, name := range []string{"first", "second"} {
				spec.InitContainers = append(spec.InitContainers, corev1.Container{Name: name, Image: "busybox:1.35", Command: []string{"true"}})
			}
		}},
		{"a sidecar", func(_ string, spec *corev1.PodSpec) {
			spec.InitContainers = []corev1.Container{{Name: "sidecar", Image: "testapp:1", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		}},
	} {
		var starts []float64
		for n := range 5 {
			time.Sleep(time.Duration(n*370%1000) * time.Millisecond) // out of step with any polling loop
			app := fmt.Sprintf("various%d-%d", i, n)
			spec := template(app).Spec
			kind.equip(app, &spec)
			starts = append(starts, seconds(func() {
				must.Get(core.Pods(namespace).Create(background, &corev1.Pod{ObjectMeta: named(app), Spec: spec}, metav1.CreateOptions{}))
				c.untilServing(app, 1)
			}))
			c.remove(core.Pods(namespace), app)
		}
		figures = append(figures, figure{fmt.Sprintf("pod with %s Ready, s", kind.name), median(starts)})
	}
	return figures
}
