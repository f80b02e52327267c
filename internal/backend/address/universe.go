package address

import "cmp"

// PublicUniverse is the domain of Google's public cloud.
const PublicUniverse = "googleapis.com"

// GoogleUniverse returns the domain of the cloud that OpenTofu's universe_domain, or Google's own variable, names.
func GoogleUniverse(setting func(name string, envVars ...string) string) string {
	return cmp.Or(setting("universe_domain", "GOOGLE_BACKEND_UNIVERSE_DOMAIN", "GOOGLE_CLOUD_UNIVERSE_DOMAIN"), PublicUniverse)
}

// GCSAPI returns the base URL of the JSON API: the custom one, or else the universe's.
func GCSAPI(setting func(name string, envVars ...string) string) string {
	custom := setting("storage_custom_endpoint", "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT")
	return cmp.Or(custom, "https://storage."+GoogleUniverse(setting)+"/storage/v1")
}
