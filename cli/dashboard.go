package cli

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"coracle/cli/dashboard"
)

func dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Watch the cluster on a live page",
		Long: `Serve a live page of the cluster's nodes, pods and timeline on this machine's loopback, until ^C.
It shows what your kubeconfig may see. On a lab, run it with sudo for buttons that kill, partition and start hosts.`,
		Args: needs(0, 0),
	}
	namespace := cmd.Flags().StringP("namespace", "n", "", "show only this namespace (default: all that you may see)")
	port := cmd.Flags().Uint16("port", 0, "listen on this port (default: a free one)")
	noOpen := cmd.Flags().Bool("no-open", false, "only print the address")
	chosen := chosenKubeconfig(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), *port).String())
		if err != nil {
			return fmt.Errorf("%w; choose another --port", err)
		}
		defer listener.Close()
		ctx, stop := interruptible(cmd)
		defer stop()
		board, err := newDashboard(ctx, chosen(), cmd.Flag("context").Value.String(), *namespace)
		if err != nil {
			return err
		}
		board.SetFlags(givenKubeconfigFlags(cmd))
		address := board.Address(listener.Addr())
		fmt.Fprintf(cmd.OutOrStdout(), "The dashboard is at %s\nPress ^C to stop it.\n", address)
		// A browser must not run as root.
		if !*noOpen && os.Geteuid() != 0 && term.IsTerminal(int(os.Stdout.Fd())) {
			defer openInBrowser(address)()
		}
		server := &http.Server{Handler: board, ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { server.Close() })
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}

// newDashboard falls back on the context's own namespace for a user who may not see all.
func newDashboard(ctx context.Context, kubeconfig clientcmd.ClientConfig, title, namespace string) (*dashboard.Dashboard, error) {
	config, err := restConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	if raw, _ := kubeconfig.RawConfig(); title == "" { // it has just loaded
		title = raw.CurrentContext
	}
	lab := labOf(config)
	board, err := dashboard.New(ctx, title, config, namespace, lab)
	if own, _, _ := kubeconfig.Namespace(); namespace == "" && apierrors.IsForbidden(err) {
		return dashboard.New(ctx, title, config, own, lab)
	}
	return board, err
}

// openInBrowser goes by way of a private file, because every user can read a command line.
// If it fails, the user has the printed address.
func openInBrowser(address string) (tidy func()) {
	file, err := os.CreateTemp("", "coracle-*.html")
	if err != nil {
		return func() {}
	}
	defer file.Close()
	fmt.Fprintf(file, `<!doctype html><meta http-equiv="refresh" content="0; url=%s">`, html.EscapeString(address))
	browser.Stdout, browser.Stderr = nil, nil
	go func() { _ = browser.OpenFile(file.Name()) }()
	return func() { os.Remove(file.Name()) }
}
