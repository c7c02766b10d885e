package validation

import (
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// volumes checks a pod's volumes and returns their names.
func volumes(p place, list []corev1.Volume) sets.Set[string] {
	names := sets.Set[string]{}
	if p.atMost(len(list), MaxVolumes) {
		each(p, list, func(p place, volume *corev1.Volume) {
			p.at("name").needs(volume.Name, dnsLabel)
			unique(p.at("name"), names, volume.Name)
			volumeSource(p, &volume.VolumeSource)
		})
	}
	return names
}

// members says which pointers of a union are set.
func members(union any) []bool {
	value := reflect.ValueOf(union).Elem()
	set := make([]bool, value.NumField())
	for i := range set {
		set[i] = !value.Field(i).IsNil()
	}
	return set
}

func volumeSource(p place, source *corev1.VolumeSource) {
	p.exactlyOne("volume type", members(source)...)
	switch {
	case source.EmptyDir != nil:
		ifSet(p.at("emptyDir", "sizeLimit"), source.EmptyDir.SizeLimit, nonNegative)
	case source.HostPath != nil:
		hostPath(p.at("hostPath"), source.HostPath)
	case source.NFS != nil:
		nfs(p.at("nfs"), source.NFS)
	case source.PersistentVolumeClaim != nil:
		p.at("persistentVolumeClaim", "claimName").present(source.PersistentVolumeClaim.ClaimName)
	case source.Secret != nil:
		p.at("secret", "secretName").present(source.Secret.SecretName)
		fileMode(p.at("secret", "defaultMode"), source.Secret.DefaultMode)
		each(p.at("secret", "items"), source.Secret.Items, keyFile)
	case source.ConfigMap != nil:
		p.at("configMap", "name").present(source.ConfigMap.Name)
		fileMode(p.at("configMap", "defaultMode"), source.ConfigMap.DefaultMode)
		each(p.at("configMap", "items"), source.ConfigMap.Items, keyFile)
	case source.DownwardAPI != nil:
		fileMode(p.at("downwardAPI", "defaultMode"), source.DownwardAPI.DefaultMode)
		each(p.at("downwardAPI", "items"), source.DownwardAPI.Items, downwardFile)
	case source.Projected != nil:
		projected(p.at("projected"), source.Projected)
	case source.Ephemeral != nil:
		p, template := p.at("ephemeral", "volumeClaimTemplate"), source.Ephemeral.VolumeClaimTemplate
		if p.requiredIf(template == nil, ""); template != nil {
			embeddedMetadata(p.at("metadata"), &template.ObjectMeta)
			claimSpec(p.at("spec"), &template.Spec)
		}
	}
}

func hostPath(p place, source *corev1.HostPathVolumeSource) {
	p.at("path").needs(source.Path, noBacksteps)
	mayBeOneOf(p.at("type"), source.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory,
		corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func nfs(p place, source *corev1.NFSVolumeSource) {
	p.at("server").present(source.Server)
	if p.at("path").present(source.Path) {
		p.at("path").invalidIf(!path.IsAbs(source.Path), source.Path, "must be an absolute path")
	}
}

func projected(p place, volume *corev1.ProjectedVolumeSource) {
	fileMode(p.at("defaultMode"), volume.DefaultMode)
	paths := sets.Set[string]{}
	claim := func(file string) {
		p.invalidIf(paths.Has(file), file, "conflicting duplicate paths")
		paths.Insert(file)
	}
	keyFiles := func(p place, name string, items []corev1.KeyToPath) {
		p.at("name").present(name)
		each(p.at("items"), items, func(p place, item *corev1.KeyToPath) {
			keyFile(p, item)
			claim(item.Path)
		})
	}
	each(p.at("sources"), volume.Sources, func(p place, source *corev1.VolumeProjection) {
		if *source != (corev1.VolumeProjection{}) {
			p.exactlyOne("volume type", members(source)...)
		}
		switch {
		case source.Secret != nil:
			keyFiles(p.at("secret"), source.Secret.Name, source.Secret.Items)
		case source.ConfigMap != nil:
			keyFiles(p.at("configMap"), source.ConfigMap.Name, source.ConfigMap.Items)
		case source.DownwardAPI != nil:
			each(p.at("downwardAPI", "items"), source.DownwardAPI.Items, func(p place, item *corev1.DownwardAPIVolumeFile) {
				downwardFile(p, item)
				claim(item.Path)
			})
		case source.ServiceAccountToken != nil:
			p.at("serviceAccountToken", "path").needs(source.ServiceAccountToken.Path, filePath)
			between(p.at("serviceAccountToken", "expirationSeconds"), source.ServiceAccountToken.ExpirationSeconds, 600, 1<<32)
		}
	})
}

func keyFile(p place, item *corev1.KeyToPath) {
	p.at("key").present(item.Key)
	p.at("path").needs(item.Path, filePath)
	fileMode(p.at("mode"), item.Mode)
}

func downwardFile(p place, item *corev1.DownwardAPIVolumeFile) {
	p.at("path").needs(item.Path, filePath)
	fileMode(p.at("mode"), item.Mode)
	p.exactlyOne("`fieldRef` or `resourceFieldRef`", item.FieldRef != nil, item.ResourceFieldRef != nil)
	if item.FieldRef != nil {
		podField(p.at("fieldRef"), item.FieldRef, fileFields)
	}
	if item.ResourceFieldRef != nil {
		p.at("resourceFieldRef", "containerName").present(item.ResourceFieldRef.ContainerName)
		resourceField(p.at("resourceFieldRef"), item.ResourceFieldRef)
	}
}

func fileMode(p place, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		p.invalid(*mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func noBacksteps(name string) []string {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}

func descendingPath(name string) []string {
	if path.IsAbs(name) {
		return []string{"must be a relative path"}
	}
	return noBacksteps(name)
}

// filePath also keeps clear of the names that a volume's atomic updates use.
func filePath(name string) []string {
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		return []string{"must not start with '..'"}
	}
	return descendingPath(name)
}
