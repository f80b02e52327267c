package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Every file has this time and no owner, so that the same program always gives the same checksum.
var modified = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// pack returns the archive that is usual on the platform.
func (r release) pack(p platform, program []byte) (name string, archive []byte, err error) {
	programName, extension, write := "tfsafe", "tar.gz", writeTarGz
	if p.os == "windows" {
		programName, extension, write = "tfsafe.exe", "zip", writeZip
	}
	files := []file{{programName, 0o755, program}}
	for _, page := range []string{"README.md", "CHANGELOG.md"} {
		content, err := os.ReadFile(filepath.Join(r.source, page))
		if err != nil {
			return "", nil, err
		}
		files = append(files, file{page, 0o644, content})
	}
	var packed bytes.Buffer
	err = write(&packed, files)
	return fmt.Sprintf("tfsafe_%s_%s_%s.%s", r.version, p.os, p.arch, extension), packed.Bytes(), err
}

func writeTarGz(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: modified}); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
