package openapi

import (
	"net/http"

	"k8s.io/apimachinery/pkg/util/managedfields"
)

func Schemas() managedfields.TypeConverter { return managedfields.NewDeducedTypeConverter() }
func Install(mux *http.ServeMux)           {}
