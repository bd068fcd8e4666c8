# yamllint disable
end-of-epoch: true
unixtime: 1799063673.534495
