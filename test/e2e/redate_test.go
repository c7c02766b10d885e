package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["redate"] = redate }

// redate signs the first certificate of a file again, with the dates that a clock this many
// days ahead would have given it. To the cluster, that is its own clock having jumped the other way.
//
//	redate AUTHORITY FILE DAYS
func redate(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 3 {
		ts.Fatalf("usage: redate AUTHORITY FILE DAYS")
	}
	days, err := strconv.Atoi(args[2])
	ts.Check(err)
	authorityPEM := []byte(ts.ReadFile(args[0]))
	authority, err := tls.X509KeyPair(authorityPEM, authorityPEM)
	ts.Check(err)
	first, rest := pem.Decode([]byte(ts.ReadFile(args[1])))
	certificate, err := x509.ParseCertificate(first.Bytes)
	ts.Check(err)
	certificate.NotBefore = time.Now().AddDate(0, 0, days)
	certificate.NotAfter = certificate.NotBefore.AddDate(10, 0, 0)
	first.Bytes, err = x509.CreateCertificate(rand.Reader, certificate, authority.Leaf, certificate.PublicKey, authority.PrivateKey)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), append(pem.EncodeToMemory(first), rest...), 0o600))
}
