package dns

import (
	"net/netip"
	"os"
	"strings"
)

// ResolvConf is a resolver's configuration.
type ResolvConf struct {
	Nameservers       []netip.Addr
	Searches, Options []string
}

// ReadResolvConf reads a file in the format of resolv.conf. Like the C library,
// it skips what it cannot understand, and takes a missing file for an empty one.
func ReadResolvConf(path string) ResolvConf {
	text, _ := os.ReadFile(path)
	var conf ResolvConf
	for line := range strings.Lines(string(text)) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			if ip, err := netip.ParseAddr(words[1]); err == nil {
				conf.Nameservers = append(conf.Nameservers, ip)
			}
		case "search", "domain":
			conf.Searches = nil
			for _, domain := range words[1:] {
				if domain != "." {
					conf.Searches = append(conf.Searches, strings.TrimSuffix(domain, "."))
				}
			}
		case "options":
			conf.Options = append(conf.Options, words[1:]...)
		}
	}
	return conf
}
