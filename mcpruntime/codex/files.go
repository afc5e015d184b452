package codex

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

// UploadedFile says where the host has put a file.
type UploadedFile struct {
	// DownloadURL is where the server can fetch it, and FileID the host's id for
	// it. Both are required.
	DownloadURL, FileID string
	// MIMEType and Name describe it. Empty means the [mcpruntime.FileUpload]'s.
	MIMEType, Name string
	// URI, when set, is sent with the file's size, as older servers expect.
	URI string
}

// Files returns the options that let the model pass files under root to the
// parameters named in a tool's openai/fileParams. Each file goes to upload, and
// the server gets {download_url, file_id, mime_type, file_name} in place of its
// path. The server needs FileArguments, and the Session the [Profile].
func Files(root string, upload func(context.Context, *mcpruntime.FileUpload) (*UploadedFile, error)) *mcpruntime.FileOptions {
	opts := &mcpruntime.FileOptions{Root: root}
	if upload == nil {
		return opts // NewSession says what is missing.
	}
	opts.Upload = func(ctx context.Context, file *mcpruntime.FileUpload) (json.RawMessage, error) {
		stored, err := upload(ctx, file)
		if err != nil {
			return nil, err
		}
		if stored == nil || stored.DownloadURL == "" || stored.FileID == "" {
			return nil, errors.New("the upload gave no download URL or no file id")
		}
		value := object{}
		value.setText("download_url", stored.DownloadURL)
		value.setText("file_id", stored.FileID)
		value.setText("mime_type", cmp.Or(stored.MIMEType, file.MIMEType))
		value.setText("file_name", cmp.Or(stored.Name, file.Name))
		if value.setText("uri", stored.URI); stored.URI != "" {
			value["file_size_bytes"] = strconv.AppendInt(nil, file.Size, 10)
		}
		return value.encode(), nil
	}
	return opts
}
