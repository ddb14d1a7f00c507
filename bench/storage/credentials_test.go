package storage

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/perdure-dev/perdure/bench/harness"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
)

// issuers makes both kinds of token that a node with its flags accepts.
type issuers struct {
	t                 *testing.T
	keyFile, provider string
	providerKey       *ecdsa.PrivateKey
}

func newIssuers(t *testing.T) *issuers {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	provider := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "k", Algorithm: "ES256"}}, Algorithms: []string{"ES256"},
	}
	server := httptest.NewServer(provider)
	t.Cleanup(server.Close)
	provider.SetIssuer(server.URL)
	return &issuers{t: t, keyFile: harness.NewKeyFile(t), provider: server.URL, providerKey: key}
}

func (i *issuers) newNode(name string) *harness.Node {
	return harness.NewNode(i.t, name, "--auth-key-file", i.keyFile, "--oidc-issuer", i.provider, "--oidc-audience", "perdure")
}

func (i *issuers) own(subject string) string {
	token, err := harness.CLI(i.t, "token", "create", subject, "--auth-key-file", i.keyFile, "--role", "contributor,reader")
	harness.Check(i.t, err)
	return strings.TrimSpace(token)
}

func (i *issuers) provided() string {
	now := time.Now().Unix()
	claims := fmt.Sprintf(`{"iss":%q,"aud":"perdure","sub":"alice","iat":%d,"exp":%d,"roles":["contributor"]}`, i.provider, now, now+3600)
	return oidctest.SignIDToken(i.providerKey, "k", "ES256", claims)
}

func chatKeys(t *testing.T, node *harness.Node, token string) (string, error) {
	holder := *node
	holder.Access.Token = token
	keys, err := holder.PubSubAdmin().GetPubSubKeys(t.Context(), &adminv1.GetPubSubKeysRequest{Name: "chat"})
	return keys.GetPrimaryKey() + " " + keys.GetSecondaryKey(), err
}

func TestARestoreBringsBackNoCredentialUnlessItIsToldTo(t *testing.T) {
	t.Parallel()
	for name, binary := range map[string]string{"this release": "", "format 1": harness.Released(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			issuers := newIssuers(t)
			node := issuers.newNode("n1")
			node.Binary = binary
			node.Access.Token = issuers.own("ops")
			node.Start()
			earlier := []string{issuers.own("shop"), issuers.provided()}
			archive := filepath.Join(t.TempDir(), "backup")
			for _, command := range [][]string{{"pubsub", "create", "chat"}, {"backup", archive}, {"token", "revoke", earlier[0]}} {
				_, err := node.CLI(command...)
				harness.Check(t, err)
			}
			oldKeys, err := chatKeys(t, node, node.Access.Token)
			harness.Check(t, err)
			node.Kill()

			restored := issuers.newNode("restored")
			said, err := harness.CLI(t, "restore", archive, "--data-dir", restored.DataDir)
			harness.Check(t, err)
			later := []string{issuers.provided(), issuers.own("shop")}
			for _, advice := range []string{"perdure token create", "perdure pubsub keys chat", "--keep-credentials"} {
				if !strings.Contains(said, advice) {
					t.Errorf("restore does not mention %q:\n%s", advice, said)
				}
			}
			// That release would accept the earlier tokens.
			expectNoRollback(t, restored)
			restored.Start()
			for _, token := range earlier {
				if _, err := chatKeys(t, restored, token); err == nil || !strings.Contains(err.Error(), "restored from a backup") {
					t.Errorf("a token from before the restore got %v", err)
				}
			}
			for _, token := range later {
				keys, err := chatKeys(t, restored, token)
				harness.Check(t, err)
				for key := range strings.FieldsSeq(oldKeys) {
					if strings.Contains(keys, key) {
						t.Error("a Web PubSub key of the backup is in force")
					}
				}
			}

			kept := issuers.newNode("kept")
			_, err = harness.CLI(t, "restore", archive, "--data-dir", kept.DataDir, "--keep-credentials")
			harness.Check(t, err)
			kept.Start()
			for _, token := range earlier {
				if keys, err := chatKeys(t, kept, token); keys != oldKeys {
					t.Errorf("with --keep-credentials, an earlier token got other keys, or %v", err)
				}
			}
		})
	}
}
