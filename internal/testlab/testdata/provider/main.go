// A Terraform provider whose cloud is the directory $LAB_OBJECTS, with one JSON file for each object.
// testlab.ObjectProvider documents it. It is a module apart, to keep the plugin SDK out of the root go.mod.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"
)

// stored are the arguments that an object's file holds, so an import gets them back.
var stored = []string{"name", "delay_before", "delay_after", "wait_for", "fail_before", "fail_after", "fail_tainted"}

func main() {
	arguments := map[string]*schema.Schema{"password": {Type: schema.TypeString, Optional: true, Sensitive: true, ForceNew: true}}
	for _, name := range stored {
		arguments[name] = &schema.Schema{Type: schema.TypeString, Optional: true, ForceNew: name == "name"}
	}
	object := &schema.Resource{
		Schema:        arguments,
		CreateContext: operation(create),
		ReadContext:   operation(read),
		UpdateContext: operation(func(_ context.Context, d *schema.ResourceData) error { return write(d.Id(), d) }),
		DeleteContext: operation(func(_ context.Context, d *schema.ResourceData) error { return os.RemoveAll(path(d.Id())) }),
		Importer:      &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
	}
	plugin.Serve(&plugin.ServeOpts{ProviderFunc: func() *schema.Provider {
		return &schema.Provider{ResourcesMap: map[string]*schema.Resource{"lab_object": object}}
	}})
}

func operation(do func(context.Context, *schema.ResourceData) error) func(context.Context, *schema.ResourceData, any) diag.Diagnostics {
	return func(ctx context.Context, d *schema.ResourceData, _ any) diag.Diagnostics {
		if os.Getenv("LAB_OBJECTS") == "" {
			return diag.Errorf("LAB_OBJECTS must name a directory")
		}
		return diag.FromErr(do(ctx, d))
	}
}

func path(id string) string { return filepath.Join(os.Getenv("LAB_OBJECTS"), id+".json") }

func create(ctx context.Context, d *schema.ResourceData) error {
	argument := func(name string) string { return d.Get(name).(string) }
	if err := sleep(ctx, argument("delay_before")); err != nil {
		return err
	}
	if text := argument("fail_before"); text != "" {
		return errors.New(text)
	}
	id := "obj-" + rand.Text()
	if err := write(id, d); err != nil {
		return err
	}
	if err := sleep(ctx, argument("delay_after")); err != nil {
		return err
	}
	if err := waitFor(ctx, argument("wait_for")); err != nil {
		return err
	}
	if text := argument("fail_after"); text != "" {
		return errors.New(text)
	}
	d.SetId(id)
	if text := argument("fail_tainted"); text != "" {
		return errors.New(text)
	}
	return nil
}

// write renames the file into place, so that a kill leaves a whole object or none.
func write(id string, d *schema.ResourceData) error {
	object := map[string]string{}
	for _, name := range stored {
		if value := d.Get(name).(string); value != "" {
			object[name] = value
		}
	}
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path(id)+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path(id)+".tmp", path(id))
}

func read(_ context.Context, d *schema.ResourceData) error {
	data, err := os.ReadFile(path(d.Id()))
	if errors.Is(err, fs.ErrNotExist) {
		d.SetId("")
		return nil
	}
	if err != nil {
		return err
	}
	var object map[string]string
	if err := json.Unmarshal(data, &object); err != nil {
		return err
	}
	for name, value := range object {
		if err := d.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, duration string) error {
	if duration == "" {
		return nil
	}
	d, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func waitFor(ctx context.Context, file string) error {
	if file == "" {
		return nil
	}
	for {
		if _, err := os.Stat(file); err == nil {
			return nil
		}
		if err := sleep(ctx, "10ms"); err != nil {
			return err
		}
	}
}
