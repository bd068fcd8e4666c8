# yamllint disable
end-of-epoch: true
unixtime: 1799063680.523186
