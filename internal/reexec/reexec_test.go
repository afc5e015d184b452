package reexec

import (
	"fmt"
	"io"
	"os"
	"testing"
)

func init() {
	Handle("reexec-test", func() int {
		fmt.Printf("helper, with the secret %q", os.Getenv("REEXEC_SECRET"))
		return 0
	})
}

func TestAHelperRunsInPlaceOfMain(t *testing.T) {
	t.Setenv("REEXEC_SECRET", "s3")
	p, err := Start("reexec-test", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	if out, _ := io.ReadAll(p.Stdout); string(out) != `helper, with the secret ""` || p.Wait() != nil {
		t.Errorf("the helper wrote %q and ended with %v", out, p.Wait())
	}
}
