"""AggreVaTe, DAgger and AggreVaTeD: learning from a fixed expert."""
