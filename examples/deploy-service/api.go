package main

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tfsafe/tfsafe/safeapply"
)

// A report is a deployment as clients see it.
type report struct {
	ID   string `json:"id"`
	Done bool   `json:"done"`
	// Outcome is empty if no apply started.
	Outcome safeapply.Outcome `json:"outcome,omitempty"`
	Error   string            `json:"error,omitempty"`
}

func routes(d *deployer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /stacks/{stack}/deployments", func(w http.ResponseWriter, r *http.Request) {
		if id, err := d.start(r.PathValue("stack")); !refused(w, err) {
			reply(w, http.StatusAccepted, report{ID: id})
		}
	})
	mux.HandleFunc("GET /stacks/{stack}", func(w http.ResponseWriter, r *http.Request) {
		if status, err := d.status(r.Context(), r.PathValue("stack")); !refused(w, err) {
			reply(w, http.StatusOK, status)
		}
	})
	mux.HandleFunc("GET /deployments/{id}", func(w http.ResponseWriter, r *http.Request) {
		if dep, err := d.find(r.PathValue("id")); !refused(w, err) {
			reply(w, http.StatusOK, reportOn(r.PathValue("id"), dep))
		}
	})
	mux.HandleFunc("GET /deployments/{id}/log", func(w http.ResponseWriter, r *http.Request) {
		dep, err := d.find(r.PathValue("id"))
		if refused(w, err) {
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if dep.log.follow(r.Context(), w, http.NewResponseController(w).Flush) != nil {
			panic(http.ErrAbortHandler) // a log that was cut short must not look complete
		}
	})
	return mux
}

func reportOn(id string, dep *deployment) report {
	select {
	case <-dep.log.closed:
	default:
		return report{ID: id}
	}
	r := report{ID: id, Done: true}
	if dep.result != nil {
		r.Outcome = dep.result.Outcome
	}
	if dep.err != nil {
		r.Error = dep.err.Error()
	}
	return r
}

func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the service's token as Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// refused sends err, if there is one.
func refused(w http.ResponseWriter, err error) bool {
	switch {
	case errors.Is(err, errNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, errDraining):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	return err != nil
}
