# yamllint disable
end-of-epoch: true
unixtime: 1799094673.0683496
