// Package genkitmcp gives a Session's tools to Generate of
// github.com/firebase/genkit/go. Pass the value of [Tools] as a tool and its
// Middleware as a middleware, and each request to the model has the tools of that
// moment.
package genkitmcp
