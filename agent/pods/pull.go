package pods

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/images"
	"coracle/agent/pods/lifecycle"
)

// pull finds the image of a container's next run, as its pull policy says.
func (w *worker) pull(c *lifecycle.Container) job {
	spec, given := c.Spec, w.given
	// A digest that this very container has run cannot have changed, and was allowed.
	asks := spec.ImagePullPolicy == corev1.PullAlways && (c.Last() == nil || c.Last().ImageID != spec.Image)
	return func(ctx context.Context, record func(func())) error {
		tell := func(eventType, reason, format string, args ...any) {
			w.post(ctx, func() { w.event(c, eventType, reason, fmt.Sprintf(format, args...)) })
		}
		image, err := w.runtime.Images.Get(ctx, spec.Image)
		switch {
		case errors.Is(err, images.ErrInvalidName):
			err = setback{lifecycle.InvalidImageName, fmt.Sprintf("Failed to parse image name %q: %v", spec.Image, err)}
			tell(corev1.EventTypeWarning, "InspectFailed", "%v", err)
		case err != nil && !errors.Is(err, images.ErrNotPresent):
			err = setback{"ImageInspectError", fmt.Sprintf("Failed to inspect image %q: %v", spec.Image, err)}
			tell(corev1.EventTypeWarning, "InspectFailed", "%v", err)
		case err == nil && !asks:
			tell(corev1.EventTypeNormal, "Pulled", "Container image %q already present on machine", spec.Image)
		case spec.ImagePullPolicy == corev1.PullNever:
			err = setback{lifecycle.ErrImageNeverPull, fmt.Sprintf("Container image %q is not present with pull policy of Never; load it with `coracle image import`", spec.Image)}
			tell(corev1.EventTypeWarning, lifecycle.ErrImageNeverPull, "%v", err)
		default:
			var secrets []*corev1.Secret
			for _, ref := range given.Pod.Spec.ImagePullSecrets {
				if secret := given.Secrets[ref.Name]; secret != nil {
					secrets = append(secrets, secret)
				} else {
					tell(corev1.EventTypeWarning, "FailedToRetrieveImagePullSecret",
						"Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", ref.Name)
				}
			}
			image, err = w.fetch(ctx, spec.Image, image, secrets, tell)
		}
		var failed setback
		if errors.As(err, &failed) {
			tell(corev1.EventTypeWarning, "Failed", "Error: %s", failed.reason)
			return err
		}
		record(func() { c.Image = image })
		return nil
	}
}

// fetch asks the registry. The node's copy, if it was imported, does when no registry answers.
func (w *worker) fetch(ctx context.Context, reference string, present *images.Image, secrets []*corev1.Secret,
	tell func(eventType, reason, format string, args ...any),
) (*images.Image, error) {
	began := time.Now()
	tell(corev1.EventTypeNormal, "Pulling", "Pulling image %q", reference)
	image, err := w.runtime.Images.Pull(ctx, reference, secrets)
	switch {
	case err == nil:
		took := time.Since(began).Round(time.Millisecond)
		tell(corev1.EventTypeNormal, "Pulled", "Successfully pulled image %q in %s (%s including waiting). Image size: %d bytes.", reference, took, took, image.Size)
		return image, nil
	case errors.Is(err, images.ErrUnreachable) && present != nil && present.Imported:
		tell(corev1.EventTypeNormal, "Pulled", "No registry answered for image %q; using the imported copy", reference)
		return present, nil
	}
	tell(corev1.EventTypeWarning, "Failed", "Failed to pull image %q: %v", reference, err)
	return nil, setback{lifecycle.ErrImagePull, err.Error()}
}
