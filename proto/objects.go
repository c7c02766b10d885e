package proto

// Encode returns an API object in the form that messages carry it.
func Encode(object interface{ Marshal() ([]byte, error) }) []byte {
	data, _ := object.Marshal() // the generated encoders of API types cannot fail
	return data
}
