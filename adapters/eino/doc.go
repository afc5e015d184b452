// Package einomcp gives a Session's tools to a ChatModelAgent of
// github.com/cloudwego/eino. Call [Configure] before making the agent, and each
// request to the model has the tools of that moment.
package einomcp
