package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

type shownServerJSON struct {
	serverJSON
	Info         mcp.Implementation `json:"info"`
	Capabilities json.RawMessage    `json:"capabilities"`
	Instructions string             `json:"instructions"`
}

func (a *app) showServer(ctx context.Context, operands []string) error {
	h, err := a.openConnected(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	s := h.Status()[0]
	if a.json {
		return a.printJSON(shownServerJSON{h.describe(s), s.Info, s.Capabilities, s.Instructions})
	}
	fmt.Fprint(a.stdout, table([][]string{
		{"Name:", s.Name}, {"Implementation:", s.Info.Name + " " + s.Info.Version}, {"Protocol:", s.ProtocolVersion},
		{"Transport:", string(s.Transport)}, {"Origin:", s.Origin}, {"Tools:", fmt.Sprint(s.Tools)},
	}))
	a.printSection("Capabilities", indented(s.Capabilities))
	a.printSection("Instructions", s.Instructions)
	return nil
}

type pingJSON struct {
	Server       string  `json:"server"`
	Milliseconds float64 `json:"milliseconds"`
}

func (a *app) ping(ctx context.Context, operands []string) error {
	h, err := a.openConnected(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	start := time.Now()
	if _, err := h.Request(ctx, &mcpruntime.Request{Server: operands[0], Method: "ping"}); err != nil {
		return err
	}
	pong := pingJSON{operands[0], float64(time.Since(start).Microseconds()) / 1000}
	if a.json {
		return a.printJSON(pong)
	}
	a.printf("%s answered in %.1f ms", pong.Server, pong.Milliseconds)
	return nil
}
