package containerspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/continuity/fs"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
)

// setUser decides who the process runs as, and returns that user's home.
func setUser(process *specs.Process, in Input, security *corev1.SecurityContext) (home string, err error) {
	name, group, _ := strings.Cut(in.Image.User, ":")
	if security.RunAsUser != nil {
		name, group = strconv.FormatInt(*security.RunAsUser, 10), ""
	}
	if security.RunAsGroup != nil {
		group = strconv.FormatInt(*security.RunAsGroup, 10)
	}
	name = cmp.Or(name, "0")
	if isTrue(security.RunAsNonRoot) {
		if err := refuseRoot(in, name, security.RunAsUser != nil); err != nil {
			return "", err
		}
	}

	account, err := lookUp(in.Root, name)
	if err != nil {
		return "", err
	}
	if group != "" {
		withGroup, err := lookUp(in.Root, name+":"+group)
		if err != nil {
			return "", err
		}
		account.Gid = withGroup.Gid
	}

	pod := cmp.Or(in.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	groups := []uint32{uint32(account.Gid)}
	if policy := pod.SupplementalGroupsPolicy; policy == nil || *policy != corev1.SupplementalGroupsPolicyStrict {
		for _, gid := range account.Sgids {
			groups = append(groups, uint32(gid))
		}
	}
	if pod.FSGroup != nil {
		groups = append(groups, uint32(*pod.FSGroup))
	}
	for _, gid := range pod.SupplementalGroups {
		groups = append(groups, uint32(gid))
	}
	slices.Sort(groups)
	process.User = specs.User{UID: uint32(account.Uid), GID: uint32(account.Gid), AdditionalGids: slices.Compact(groups)}
	return cmp.Or(account.Home, "/"), nil
}

func refuseRoot(in Input, name string, fromManifest bool) error {
	where := fmt.Sprintf(`(pod: "%s_%s(%s)", container: %s)`, in.Pod.Name, in.Pod.Namespace, in.Pod.UID, in.Container.Name)
	uid, err := strconv.ParseUint(name, 10, 31)
	switch {
	case err != nil:
		return fmt.Errorf("container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root %s", name, where)
	case uid != 0:
		return nil
	case fromManifest:
		return fmt.Errorf("container's runAsUser breaks non-root policy %s", where)
	}
	return fmt.Errorf("container has runAsNonRoot and image will run as root %s", where)
}

func lookUp(root, who string) (*user.ExecUser, error) {
	// The image's symbolic links must resolve inside the image.
	users, usersErr := fs.RootPath(root, "/etc/passwd")
	groups, groupsErr := fs.RootPath(root, "/etc/group")
	if err := errors.Join(usersErr, groupsErr); err != nil {
		return nil, err
	}
	account, err := user.GetExecUserPath(who, nil, users, groups)
	if err != nil {
		return nil, fmt.Errorf("user %q in the image: %w", who, err)
	}
	return account, nil
}
